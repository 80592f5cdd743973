"""What the generalisable NeRFs share: the image encoder, rays and volume rendering."""
