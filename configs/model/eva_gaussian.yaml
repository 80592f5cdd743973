# Each preset lists what it changes from the defaults that `mvh train model=eva_gaussian --help` shows.
# Its `finetune` part also applies under `init=`.

test:
  model:
    net:
      height: 64
      width: 48
      samples: 8
      heads: 2
      head_width: 2
      context: [8, 16]
      volume: [4, 8]
      detail: [8, 8]
      attributes: [8]
      features: 2
      refiner: [8, 8]
    optimizer: adamw
    epsilon: 0.00001
    depth_rate: 0.002
    joint_rate: 0.001
    faults: 0.5
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, ema: 0.9, log_every: 1, validate_every: 4}
  eval: {samples: 3, validation_samples: 2, lpips: false}
  finetune:
    model: {depth_share: 0}

demo:
  model: {depth_share: 0.75}
  data:
    people: {outfits: 400}
  train: {steps: 900, batch_size: 4, validate_every: 300, save_minutes: 2}
  finetune:
    model: {depth_share: 0, joint_rate: 0.0003, angles: [30, 90]}
    train: {steps: 200, batch_size: 2}

paper:
  model:
    net:
      height: 1024
      width: 768
      samples: 96
      heads: 4
      head_width: 8
      context: [64, 128, 192, 256, 256]
      volume: [8, 16, 32, 64, 128]
      detail: [32, 48, 96]
      attributes: [32, 48, 96]
      features: 28
      refiner: [32, 48, 96]
    optimizer: adamw
    depth_rate: 0.0002
    joint_rate: 0.0005
    weight_decay: 0.00001
  data:
    people: {outfits: 2000, held_out: 100, size: 1024}
  train: {steps: 200000, batch_size: 8, micro_batch: 1, log_every: 100, validate_every: 5000}
  eval: {samples: 1000, validation_samples: 64}
  finetune:
    model: {depth_share: 0, joint_rate: 0.0001, angles: [30, 90]}
    train: {steps: 5000, validate_every: 1000}

bundled:
  model:
    net:
      context: [32, 64, 96, 128]
      volume: [8, 16, 32, 64]
    angles: [30, 90]
    faults: 0.5
    depth_share: 0.75
    depth_rate: 0.006
    joint_rate: 0.0015
    weight_decay: 0.05
  data:
    people: {outfits: 4000, held_out: 128, rig: varied}
  train: {steps: 6000, batch_size: 4, log_every: 50, validate_every: 1000, save_minutes: 3}
  eval: {samples: 128, validation_samples: 32}
  finetune:
    model: {depth_share: 0, joint_rate: 0.0003}
    train: {steps: 1000}
