# merf-lite study --preset examples/greeting/study.yaml --out runs/greeting

preset: preset.yaml
arms:
  none:
  ground-truth:
  guided:
  rescue:
  placebo: {train.motivation_mode: rescue}
seeds: 5
