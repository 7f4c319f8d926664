project(
  'gdcore',
  'c',
  'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

cc = meson.get_compiler('c')
python = import('python').find_installation(pure: false)

subdir('src')

caches = []
foreach folder : ['', '_cli', '_files', '_inference', '_lasso', '_many', '_solvers', '_sources', 'plot', 'sklearn']
  caches += folder / '__pycache__'
endforeach
install_subdir(
  'gdcore',
  install_dir: python.get_install_dir(),
  exclude_directories: caches,
)
install_data('src/_gdcore.pyi', install_dir: python.get_install_dir() / '_gdcore-stubs', rename: '__init__.pyi')
