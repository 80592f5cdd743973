# The weights that have a name. docs/zoo.md describes the fields.
# Give a revision, hash or size only as read from the real files, and `opened: true` only once they have been loaded.

eva_gaussian:
  summary: A small EVA-Gaussian, for 3D Gaussians of a person from two to four views.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

lpips:
  summary: VGG-16, the backbone of the LPIPS score.
  licence: BSD-3-Clause, by its model card
  training_data: ImageNet-1k
  opened: true
  size: 553432986
  sources:
    backbone:
      location: timm/vgg16.tv_in1k
      revision: b8d8aa2dd860af9233c8c67385a8097fd6c35d3f
      files: [model.safetensors]
      sha256:
        model.safetensors: 57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8
