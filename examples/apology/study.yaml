# merf-lite study --preset examples/apology/study.yaml --out runs/apology

preset: preset.yaml
arms: [none, ground-truth, guided, rescue]
seeds: 5
