"""Who may call a service over TCP. A service on a unix socket never imports this."""
