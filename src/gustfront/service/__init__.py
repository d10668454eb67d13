"""The live cycle, sites and warnings, the HTTP API and the viewer."""
