resp = declare_dependency(
  dependencies: base,
  link_with: static_library('resp',
    files('id_text.c', 'inline_request.c', 'real.c', 'reply.c', 'reply_reader.c', 'request.c'),
    dependencies: base))
