# merf-lite study --preset examples/booking/study.yaml --out runs/booking

preset: preset.yaml
arms: [none, ground-truth, guided, rescue]
seeds: 5
