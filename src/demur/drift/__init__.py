"""Drifting halfspaces with Massart noise (https://arxiv.org/abs/2606.11149)."""
