"""Hand-crafted face descriptors of Rim et al. (2011) and Kapoor et al. (2009), with detection and alignment."""
