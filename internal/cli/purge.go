package cli

type purgeCommand struct{}
