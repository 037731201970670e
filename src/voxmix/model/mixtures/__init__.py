"""Mixture densities: skew-normal on a histogram, and Gaussians that vary from place to place."""
