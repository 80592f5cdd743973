title: "Table IV: generalisable NeRFs, by the number of training outfits"
models: [ibrnet, gpnerf]
heading: Outfits
vary: data.outfits
small:
  values: [4, 80, 200]
  scores: &scores {PSNR: psnr_frame, SSIM: ssim_frame, LPIPS: lpips_frame, PSNR on the person's box: psnr_box}
full:
  values: [100, 2000, 5000]
  scores: *scores
published:
  rows: [100, 2000, 5000]
  scores: [PSNR, SSIM, LPIPS]
  figures:
    ibrnet: [[26.05, 0.9571, 0.0555], [27.45, 0.9638, 0.0486], [29.00, 0.9706, 0.0377]]
    gpnerf: [[23.27, 0.8688, 0.2077], [24.14, 0.8779, 0.2137], [24.69, 0.8878, 0.1961]]
data: MVHumanNet++.
split: Unseen outfits; which, and how many, is not stated.
model: The published networks; the schedule is not stated.
protocol: Four evenly spread source views. Each model keeps its own evaluation, so the two do not compare.
