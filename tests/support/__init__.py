"""Models, devices and conversations that several test folders share."""
