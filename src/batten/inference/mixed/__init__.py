"""What a model with lme4's terms reports: its variances, its groups' effects and its tests."""
