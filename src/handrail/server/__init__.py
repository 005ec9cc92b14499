"""`handrail serve`: a calculator and a JSON endpoint for one model. It needs the extra `serve`."""
