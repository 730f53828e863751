"""The pack that needs no download: Viola-Jones detection, and the descriptors of Rim et al. and Kapoor et al."""

DESCRIPTORS = ("lbp", "eigenfaces", "rptrees")  # The first is the default.
# Part of the pack identity. Increment it when new embeddings are no longer comparable with stored ones.
CLASSIC_VERSION = 1
