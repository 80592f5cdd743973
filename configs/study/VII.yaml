title: "Table VII: generalisable Gaussians, by the number of training outfits"
models: [lara, eva_gaussian]
heading: Outfits
vary: data.outfits
small:
  values: [4, 80, 200]
  settings:
    data.people: {size: 192, rig: varied}
    eva_gaussian: {model.net: {height: 128, width: 96}, train.steps: 500}
  scores: &scores {PSNR: psnr_frame, SSIM: ssim_frame, LPIPS: lpips_frame, PSNR on the person's box: psnr_box}
full:
  values: [100, 2000, 5000]
  scores: *scores
published:
  rows: [100, 2000, 5000]
  scores: [PSNR, SSIM, LPIPS]
  figures:
    lara: [[21.431, 0.935, 0.0840], [21.869, 0.937, 0.0846], [22.441, 0.941, 0.0793]]
    eva_gaussian: [[26.984, 0.952, 0.0515], [27.363, 0.960, 0.0465], [28.544, 0.968, 0.0401]]
data: MVHumanNet++, with its depth maps for EVA-Gaussian.
split: Its test data; how much of it is not stated.
model: The published networks from scratch, EVA-Gaussian without its anchor loss; the schedule is not stated.
protocol: Four views all round for LaRa, and two 45 degrees apart for EVA-Gaussian. The scored region is not stated.
