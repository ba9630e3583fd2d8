"""Reruns the figures and tables of the SoTPSVD paper."""

from trustjax.cli import studies

if __name__ == "__main__":
    studies.main(__doc__, ["sotpsvd_attenuation", "sotpsvd_hops", "sotpsvd_comparison"])
