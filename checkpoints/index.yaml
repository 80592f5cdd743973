# The weights that have a name. docs/zoo.md describes the fields.
# Give a revision, hash or size only as read from the real files, and `opened: true` only once they have been loaded.

eva_gaussian:
  summary: A small EVA-Gaussian, for 3D Gaussians of a person from two to four views.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

pose_diffusion:
  summary: A small Stable Diffusion with a ControlNet, for a 96x128 picture from a sentence and a pose.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true
  alternative: sd15_controlnet

mvdream:
  summary: A small MVDream, for four 64x64 views of a person from a sentence, a picture or both.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true
  alternative: mvdream_sd21

lara:
  summary: A small LaRa, for surfels and a mesh of a person from four views all round.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

dust3r:
  summary: A small DUSt3R, for depth and cameras from photos of one person, at 112 px.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true
  alternative: dust3r_512_dpt

stylegan2:
  summary: A small StyleGAN2, for 64x128 pictures of new people from any side.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

get3d:
  summary: A small GET3D, for textured meshes of new people in the A-pose.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

texture_gan:
  summary: A small texture generator, for 128 px textures of the open body.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

cyclegan:
  summary: A small CycleGAN, from 128 px renders of the open body to procedural captures.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

dspp:
  summary: DSPP's priors, for shapes of the open body and poses of any.
  licence: Apache-2.0, with the credit on its card
  training_data: Motion capture from ACCAD (CC BY 3.0) and CMU, and procedural shapes
  opened: true

landmarks:
  summary: A head on DINOv2 that finds dense landmarks and BODY_25, with uncertainties.
  licence: Apache-2.0
  training_data: Procedural people; DINOv2 itself saw photographs
  opened: true

ctr_gcn:
  summary: A small CTR-GCN, for one of 30 scripted actions in a sequence of 2D skeletons.
  licence: Apache-2.0
  training_data: Skeletons of procedural performers; no real motion
  opened: true

ibrnet:
  summary: A small IBRNet, for new views of a person from a few calibrated ones.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

gpnerf:
  summary: A small GP-NeRF, for new views of a person from a few calibrated ones and a body fit.
  licence: Apache-2.0
  training_data: Procedural people; no photograph
  opened: true

sd15_controlnet:
  summary: Stable Diffusion 1.5 with the public OpenPose and depth ControlNets, for photographic pose_diffusion.
  licence: CreativeML OpenRAIL-M; see the three model cards
  training_data: Web photographs (LAION), by their publishers
  opened: false

mvdream_sd21:
  summary: The published MVDream, for four views from a prompt at 256 px. Its base is an unofficial copy of SD 2.1.
  licence: OpenRAIL; see the two model cards
  training_data: Rendered objects (Objaverse) and web photographs (LAION), by their publishers
  opened: false

lara_objects:
  summary: The published LaRa, trained on objects, to run as it is or to fine-tune on people.
  licence: MIT, by its repository; its training data has terms of its own
  training_data: Rendered objects (G-buffer Objaverse), by its publishers
  opened: false

dust3r_512_dpt:
  summary: Naver's DUSt3R at 512 px with the DPT head, for photos of any scene.
  licence: CC BY-NC-SA 4.0, and the terms of its training sets
  training_data: Indoor, outdoor and object scenes, by its publishers
  opened: false

dust3r_512_linear:
  summary: Naver's DUSt3R at 512 px with the linear head.
  licence: CC BY-NC-SA 4.0, and the terms of its training sets
  training_data: Indoor, outdoor and object scenes, by its publishers
  opened: false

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

dinov2:
  summary: DINOv2 ViT-S/14, whose features the Fréchet distance compares.
  licence: Apache-2.0, by its model card
  training_data: Web photographs (LVD-142M), by its publishers
  opened: true
  size: 88250507
  sources:
    backbone:
      location: facebook/dinov2-small
      revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
      files: [config.json, model.safetensors]
      sha256:
        model.safetensors: ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1

detr_resnet50:
  summary: Facebook's DETR with a ResNet-50, to find people as it is or to fine-tune.
  licence: Apache-2.0; see its model card
  training_data: Photographs (COCO 2017 and ImageNet), by its publishers
  opened: true
