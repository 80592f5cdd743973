# Each preset lists what it changes from the defaults that `mvh train model=lara --help` shows.
# Its `finetune` part also applies under `init=`.

test:
  model:
    net:
      size: 32
      positions: 2
      encoder_width: 16
      encoder_depth: 1
      volume: 8
      groups: 4
      width: 16
      depth: 2
      heads: 2
      decoder_width: 16
      largest: 0.1
    optimizer: adamw
    epsilon: 0.0001
    rate: 0.002
    regularise_from: 0
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, ema: 0.9, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, views: 4, angle: 90, lpips: false}

demo:
  data:
    people: {outfits: 400, rig: varied}
  train: {steps: 800, batch_size: 2, validate_every: 400, save_minutes: 2}
  eval: {views: 4, angle: 90}
  finetune:
    model: {regularise_from: 0}
    train: {steps: 300}

paper:
  model:
    start: timm/vit_base_patch16_224.dino/model.safetensors
    net:
      size: 512
      patch: 16
      positions: 14
      encoder_width: 768
      encoder_depth: 12
      encoder_heads: 12
      view_width: 32
      volume: 32
      table: 32
      groups: 16
      width: 256
      depth: 12
      heads: 16
      decoder_width: 80
      largest: 0.1
      smallest: 0
      pixels: false
    optimizer: adamw
    angles: [75, 105]
    slack: 0.01
    solid: 0
    rate: 0.0004
    targets: 8
    regularise_from: 1000
    fine_from: 5000
  data:
    people: {outfits: 2000, held_out: 100, size: 1024}
  train: {steps: 50000, batch_size: 24, micro_batch: 1, clip: 0.5, log_every: 50, validate_every: 2000}
  eval: {samples: 1000, validation_samples: 64, views: 4, angle: 90}
  finetune:
    model: {regularise_from: 0, fine_from: 0}
    train: {steps: 10000, validate_every: 1000}

bundled:
  model:
    net: {size: 192, patch: 12, depth: 5}
  data:
    people: {outfits: 4000, held_out: 128, rig: varied}
  train: {steps: 1600, batch_size: 2, log_every: 50, validate_every: 500, save_minutes: 3}
  eval: {samples: 128, views: 4, angle: 90}
  finetune:
    model: {regularise_from: 0}
    train: {steps: 300}
