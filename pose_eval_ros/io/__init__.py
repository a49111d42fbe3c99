"""Config files, messages, bags, pose files, meshes, BOP datasets and result folders."""
