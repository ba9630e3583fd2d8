"""The two papers' models: DLMF and SoTPSVD."""
