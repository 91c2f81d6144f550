"""The JupyterLab extension: server routes and front end."""
