"""The experiments of both papers, for any data: `run_study("dlmf_mu", data, "results")`."""

from trustjax.studies.catalogue import STUDIES, run_study
from trustjax.studies.lab import Plan

__all__ = ["STUDIES", "Plan", "run_study"]
