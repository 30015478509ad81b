package cli

import "fmt"

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return `Examples:

  doorbell completion bash >> ~/.bashrc
  doorbell completion zsh >> ~/.zshrc
  doorbell completion fish > ~/.config/fish/completions/doorbell.fish`
}

// Each script runs doorbell with the line so far in COMP_LINE, which kongplete answers.
var completionScripts = map[string]string{
	"bash": "complete -o default -C doorbell doorbell",
	"zsh":  "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\nautoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C doorbell doorbell",
	"fish": "complete -c doorbell -a '(env COMP_LINE=(commandline -cp) doorbell)'",
}

func (c *completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
