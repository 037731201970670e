"""Three layered tissues: their levels and bias field, and the steps that unmix them."""
