package cli

type migrateCommand struct{}
