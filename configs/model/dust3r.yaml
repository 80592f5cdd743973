# Each preset lists what it changes from the defaults that `mvh train model=dust3r --help` shows.
# Its `finetune` part also applies under `init=`.

test:
  model:
    net:
      height: 32
      width: 32
      encoder_width: 16
      encoder_depth: 1
      decoder_width: 16
      decoder_depth: 2
      head_width: 8
      patch: 8
      stem: 8
      dpt_width: 16
    optimizer: adamw
    epsilon: 0.00001
    rate: 0.002
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, ema: 0.9, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, angle: 15, widest: 120, lpips: false}

demo:
  model: {rate: 0.002}
  data:
    people: {outfits: 400, rig: varied}
  train: {steps: 3000, batch_size: 4, validate_every: 1000, save_minutes: 2}
  eval: {angle: 15, widest: 120, lpips: false}
  finetune:
    train: {steps: 300}

paper:
  model:
    start: naver/DUSt3R_ViTLarge_BaseDecoder_512_dpt/model.safetensors
    net:
      height: 512
      width: 384
      patch: 16
      stem: 0
      encoder_width: 1024
      encoder_depth: 24
      decoder_width: 768
      decoder_depth: 12
      head_width: 64
      head: dpt
      dpt_width: 256
      coordinates: false
    optimizer: adamw
    rate: 0.00002
    doubt: 0
  data:
    people: {outfits: 2000, held_out: 100, size: 1024, rig: varied}
  train: {steps: 20000, batch_size: 32, micro_batch: 1, log_every: 50, validate_every: 2000}
  eval: {samples: 1000, validation_samples: 64, angle: 15, widest: 120, lpips: false}
  finetune:
    train: {steps: 5000, validate_every: 1000}

bundled:
  model: {rate: 0.002}
  data:
    people: {outfits: 4000, held_out: 128, rig: varied}
  train: {steps: 14000, batch_size: 8, log_every: 50, validate_every: 2000, save_minutes: 3}
  eval: {samples: 512, validation_samples: 64, angle: 15, widest: 120, lpips: false}
  finetune:
    train: {steps: 1000}
