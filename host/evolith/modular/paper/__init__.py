"""The method of Khare, Yao and Sendhoff (2006), on the search's own networks."""
