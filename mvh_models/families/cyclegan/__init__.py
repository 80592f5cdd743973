"""CycleGAN, from renders of a textured body to pictures like a capture's."""
