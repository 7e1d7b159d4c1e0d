"""Several orchestrators that share their runs through PostgreSQL. It needs the extra `server`."""
