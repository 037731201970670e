"""One loop and its exchangeable pieces, from which most baselines are put together."""
