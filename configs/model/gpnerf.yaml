# Each preset lists what it changes from the defaults that `mvh train model=gpnerf --help` shows.
# Its `finetune` part also applies under `init=`.

test:
  model:
    net: {size: 48, widths: [4, 4, 4], features: 4, width: 8, samples: 6, cells: 16, vertices: 200, voxel: 0.1, volume_width: 4}
    rays: 24
    optimizer: adamw
    epsilon: 0.001
    rate: 0.004
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, ema: 0.9, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, views: 4, angle: 90, lpips: false}

demo:
  data:
    people: {outfits: 400, size: 192, rig: varied}
  train: {steps: 1000, batch_size: 1, validate_every: 500, save_minutes: 2}
  eval: {views: 4, angle: 90}
  finetune:
    train: {steps: 300}

paper:
  model:
    net:
      size: 512
      widths: [64, 128, 256]
      depths: [3, 4, 6]
      features: 32
      width: 32
      samples: 64
      vertices: 6890
      voxel: 0.005
      levels: 4
      volume_width: 32
      blend: false
      cells: 128
      hints: false
      quick: false
    angles: [75, 105]
    targets: 1
    rays: 1024
    faults: 0
    outline: 0
    solid: 0
    optimizer: adamw
    rate: 0.0001
    weight_decay: 0.0001
  data:
    people: {outfits: 2000, held_out: 100, size: 1024}
  train: {steps: 250000, batch_size: 8, micro_batch: 1, clip: null, log_every: 100, validate_every: 5000}
  eval: {samples: 1000, validation_samples: 16, views: 4, angle: 90}
  finetune:
    train: {steps: 60000}

bundled:
  data:
    people: {outfits: 400, held_out: 128, size: 192, rig: varied}
  train: {steps: 1800, batch_size: 1, log_every: 50, validate_every: 900, save_minutes: 3}
  eval: {samples: 64, views: 4, angle: 90}
  finetune:
    train: {steps: 300}
