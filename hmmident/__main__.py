from hmmident.cli import main

raise SystemExit(main())
