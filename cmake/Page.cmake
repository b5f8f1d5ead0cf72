# The files of the status page, with dagre, which lays out its graph.
set(dagre_version 3.1.5)
set(dagre ${cache}/dagre-${dagre_version})
file(LOCK ${cache} DIRECTORY)
deltaic_download(dagrejs-dagre-${dagre_version}.tgz dc352ee4e09d57d057d1770426dde7a3e5a736cbf6b82dda228e8abf5929df89
                 npm pack @dagrejs/dagre@${dagre_version})
deltaic_unpack(dagrejs-dagre-${dagre_version}.tgz package ${dagre})
file(LOCK ${cache} DIRECTORY RELEASE)

set(page_files
    kIndexHtml src/server/page/index.html
    kPageCss src/server/page/page.css
    kDagreJs ${dagre}/dist/dagre.min.js
    kDrawingJs src/server/page/drawing.js
    kGraphJs src/server/page/graph.js
    kDetailsJs src/server/page/details.js
    kPageJs src/server/page/page.js)
