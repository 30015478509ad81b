package cli

type archiveCommand struct{}
