title: "Table VIII: GANs, by the number of training outfits"
models: [stylegan2, get3d]
heading: Outfits
vary: data.outfits
small:
  values: [165, 300]
  scores: {Fréchet distance on DINOv2: fd_dinov2}
full:
  values: [3000, 5500]
  scores: {FID against the run's own training set: fid, Fréchet distance on DINOv2: fd_dinov2}
  evaluate: {fid: 50000, inception: null}
published:
  rows: [3000, 5500]
  scores: [FID]
  figures:
    stylegan2: [[14.05], [7.08]]
    get3d: [[41.54], [25.12]]
data: About 198,000 A-pose pictures of MVHumanNet++, at 1024 px.
split: Not stated.
model: The published networks, StyleGAN2 with the camera as its condition; the schedule is not stated.
protocol: FID; the number of samples is not stated.
