title: "Table IX: MVDream, by the number of training outfits"
models: [mvdream]
heading: Outfits
vary: data.outfits
small:
  values: [220, 400]
  scores: &scores {PSNR: psnr, SSIM: ssim, LPIPS: lpips}
full:
  values: [3000, 5500]
  scores: *scores
published:
  rows: [3000, 5500]
  scores: [PSNR, SSIM, LPIPS]
  figures:
    mvdream: [[16.811, 0.924, 0.171], [18.328, 0.934, 0.146]]
data: MVHumanNet++, cropped to 512 px.
split: Not stated.
model: MVDream on Stable Diffusion 2.1, fine-tuned; the schedule is not stated.
protocol: Not stated.
