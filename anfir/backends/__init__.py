"""The back ends. Each turns a typed graph and its interface into something to call."""
