from sentlm.cli.main import main

main()
