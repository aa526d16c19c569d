"""Which parameters of a model its sequences determine."""
