package server

// descriptorLimit is the size of Windows' range of dynamic ports, since it has no limit on sockets.
func descriptorLimit() int { return 16_384 }
