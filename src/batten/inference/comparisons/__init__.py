"""Which terms belong? Analysis of deviance, information criteria and stepwise selection."""
