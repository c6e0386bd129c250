"""One module per wire format, the model catalogue and the embedded engine. An SDK loads only when it is used."""
