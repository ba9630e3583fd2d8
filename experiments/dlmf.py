"""Reruns the figures and tables of the DLMF paper."""

from trustjax.cli import studies

if __name__ == "__main__":
    studies.main(
        __doc__,
        [
            "statistics",
            "dlmf_mu",
            "dlmf_pretraining",
            "dlmf_initialisers",
            "dlmf_rank",
            "dlmf_extractors",
            "dlmf_community",
            "dlmf_clique_size",
            "dlmf_ablation",
            "dlmf_comparison",
        ],
    )
