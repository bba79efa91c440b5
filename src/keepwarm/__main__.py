from keepwarm._cli import main

main()
