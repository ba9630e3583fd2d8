"""The experiments of both papers, for any data: `run_study("dlmf_mu", data, "results")`."""

from trustjax.studies.catalogue import STUDIES, run_study
from trustjax.studies.lab import Plan
from trustjax.studies.page import verdict_tables
from trustjax.studies.planted import PLANTS, planted_split

__all__ = ["PLANTS", "STUDIES", "Plan", "planted_split", "run_study", "verdict_tables"]
