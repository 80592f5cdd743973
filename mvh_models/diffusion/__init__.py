"""What the latent diffusion families share: a Stable Diffusion backbone, prompts, caches and the two stages."""
