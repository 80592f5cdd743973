"""What the adversarial families share: StyleGAN2's networks, its augmentation and its regularised training."""
