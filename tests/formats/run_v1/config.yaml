format_version: 1
model:
  name: eva_gaussian
  net:
    height: 64
    width: 48
    reach: 0.8
    samples: 8
    heads: 2
    head_width: 2
    context:
    - 8
    - 16
    volume:
    - 4
    - 8
    detail:
    - 8
    - 8
    attributes:
    - 8
    features: 2
    refiner:
    - 8
    - 8
  views: 2
  angles:
  - 45.0
  - 45.0
  faults: 0.5
  depth_share: 0.5
  optimizer: adamw
  depth_rate: 0.002
  joint_rate: 0.001
  weight_decay: 0.05
preset: test
init: null
seed: 0
data:
  root: null
  outfits: null
  depth: null
  up: null
  people:
    outfits: 4
    held_out: 2
    frames: 2
    size: 80
    rig: ring
body:
  models: null
train:
  steps: 8
  batch_size: 2
  micro_batch: null
  precision: fp32
  ema: 0.9
  clip: 1.0
  workers: null
  threads: null
  log_every: 1
  validate_every: 4
  save_every: 5
  save_minutes: 30.0
  max_hours: null
  wandb: null
eval:
  samples: 3
  validation_samples: 2
  views: 2
  angle: 45.0
  lpips: false
typed:
  model.name: eva_gaussian
  preset: test
  train.save_every: '5'
