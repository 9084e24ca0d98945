api = declare_dependency(dependencies: base)
