resp = declare_dependency(dependencies: base)
