title: "Table V: pretraining NeRFs for another dataset"
models: [ibrnet, gpnerf]
heading: Training
small:
  scores: &scores {PSNR: psnr_frame, SSIM: ssim_frame, LPIPS: lpips_frame, PSNR on the person's box: psnr_box}
full:
  scores: *scores
published:
  rows: [From scratch, Pretrained, Fine-tuned]
  scores: [PSNR, SSIM, LPIPS]
  figures:
    ibrnet: [[28.06, 0.9679, 0.0437], [27.48, 0.9663, 0.0440], [29.46, 0.9734, 0.0323]]
    gpnerf: [[20.95, 0.9049, 0.1809], [20.15, 0.8921, 0.2050], [21.89, 0.9252, 0.1364]]
data: Pretraining on MVHumanNet++, then HuMMan.
split: HuMMan's training and test sets.
model: The published networks; the schedule is not stated.
protocol: Four evenly spread source views. Each model keeps its own evaluation, so the two do not compare.
